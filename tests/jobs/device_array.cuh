#pragma once

#include "job.cuh"

template <typename T> struct DeviceArray {
    T *data;
    size_t count;

    explicit DeviceArray(const std::vector<T> &values) : count(values.size())
    {
        CHECK(cudaMalloc, &data, bytes());
        CHECK(cudaMemcpy, data, values.data(), bytes(), cudaMemcpyHostToDevice);
    }

    // Zeroed, and ready for use on any stream.
    explicit DeviceArray(size_t count) : count(count)
    {
        CHECK(cudaMalloc, &data, bytes());
        CHECK(cudaMemset, data, 0, bytes());
        CHECK(cudaStreamSynchronize, 0);
    }

    DeviceArray(const DeviceArray &) = delete;

    ~DeviceArray()
    {
        CHECK(cudaFree, data);
    }

    size_t bytes() const
    {
        return count * sizeof(T);
    }

    std::vector<T> download() const
    {
        std::vector<T> values(count);
        CHECK(cudaMemcpy, values.data(), data, bytes(), cudaMemcpyDeviceToHost);
        return values;
    }
};
