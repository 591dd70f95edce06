/* Prints what a cuDNN answers to edge-case and seeded random descriptor calls. */
#include <cudnn.h>
#include <limits.h>
#include <stdio.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#define PICK(...) pick((const int[]){__VA_ARGS__}, sizeof((const int[]){__VA_ARGS__}) / sizeof(int))

enum {
    ROOM = CUDNN_DIM_MAX + 1,
    ROUNDS = 4000,
};

static int pick(const int *choices, size_t count)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return choices[(state >> 33) % count];
}

/* Mostly valid, so that the later checks are reached too. */
static int rarely(int usual, int rare)
{
    return PICK(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1) ? rare : usual;
}

static int any_type(void)
{
    int usual = PICK(0, 1, 2, 9);
    return rarely(usual, PICK(-1, 3, 4, 5, 6, 7, 8, 10, 11, 12, 14, 21, 22));
}

static void any_dims(int *dims)
{
    for (int axis = 0; axis < ROOM; axis++) {
        int usual = PICK(1, 2, 3, 4, 8, 32);
        dims[axis] = rarely(usual, PICK(-1, 0, 1024, 65536, INT_MAX));
    }
}

static void print_list(const char *label, const int *values, int count)
{
    printf(" %s", label);
    for (int at = 0; at < count; at++)
        printf(" %d", values[at]);
}

static void print_tensor(cudnnTensorDescriptor_t tensor)
{
    int dims[ROOM] = {0};
    int strides[ROOM] = {0};
    int rank = 0;
    size_t size = 0;
    cudnnDataType_t type = 0;
    printf(" get %d", cudnnGetTensorNdDescriptor(tensor, 8, &type, &rank, dims, strides));
    printf(" %d", cudnnGetTensorSizeInBytes(tensor, &size));
    printf(" type %d size %zu", type, size);
    print_list("dims", dims, rank);
    print_list("strides", strides, rank);
}

static void try_tensor(cudnnTensorDescriptor_t tensor)
{
    int dims[ROOM];
    int strides[ROOM];
    int type = any_type();
    int rank = PICK(0, 1, 2, 3, 4, 4, 4, 4, 5, 5, 8, 9);
    int format = PICK(0, 0, 0, 1, 1, 1, 2, 3);
    any_dims(dims);
    any_dims(strides);
    /* The real library reads memory that it never set, or an array whose length it will refuse. */
    if ((format == CUDNN_TENSOR_NHWC && rank == 2) ||
        (format == CUDNN_TENSOR_NCHW_VECT_C && rank == 9))
        rank = 3;
    int packed = PICK(0, 1);
    printf("tensor packed %d format %d type %d", packed, format, type);
    print_list("dims", dims, rank);
    print_list("strides", strides, packed ? 0 : rank);
    cudnnStatus_t status = packed ? cudnnSetTensorNdDescriptorEx(tensor, format, type, rank, dims)
                                  : cudnnSetTensorNdDescriptor(tensor, type, rank, dims, strides);
    printf(" -> %d", status);
    if (!status)
        print_tensor(tensor);
    puts("");
}

static void try_filter(cudnnFilterDescriptor_t filter)
{
    int dims[ROOM];
    int type = any_type();
    int rank = PICK(0, 2, 3, 4, 4, 4, 5, 8, 9);
    int format = PICK(0, 0, 0, 1, 1, 1, 2, 3);
    any_dims(dims);
    printf("filter format %d type %d", format, type);
    print_list("dims", dims, rank);
    cudnnStatus_t status = cudnnSetFilterNdDescriptor(filter, type, format, rank, dims);
    printf(" -> %d", status);
    if (!status) {
        double elements = 1;
        size_t size = 0;
        cudnnGetFilterNdDescriptor(filter, 8, (cudnnDataType_t *)&type,
                                   (cudnnTensorFormat_t *)&format, &rank, dims);
        for (int axis = 0; axis < rank; axis++)
            elements *= dims[axis];
        if (elements < 1e17) /* beyond this the real library's size wraps */
            cudnnGetFilterSizeInBytes(filter, &size);
        printf(" type %d format %d size %zu", type, format, size);
        print_list("dims", dims, rank);
    }
    puts("");
}

static cudnnStatus_t try_convolution(cudnnConvolutionDescriptor_t convolution, int rank)
{
    int geometry[3][ROOM];
    for (int at = 0; at < 3 * ROOM; at++) {
        int usual = PICK(1, 1, 2, 3);
        geometry[at / ROOM][at % ROOM] = rarely(usual, PICK(-1, 0, 0, 9));
    }
    int mode = rarely(PICK(0, 1), 2);
    int type = any_type();
    printf("convolution mode %d type %d", mode, type);
    for (int part = 0; part < 3; part++)
        print_list("/", geometry[part], rank);
    cudnnStatus_t status = cudnnSetConvolutionNdDescriptor(convolution, rank, geometry[0],
                                                           geometry[1], geometry[2], mode, type);
    printf(" -> %d", status);
    printf(" math %d\n", cudnnSetConvolutionMathType(convolution, PICK(-1, 0, 1, 2, 3, 4)));
    return status;
}

static void try_output(cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t tensor,
                       cudnnFilterDescriptor_t filter)
{
    int rank = PICK(3, 4, 4, 5);
    int groups = PICK(1, 1, 2);
    int x[ROOM];
    int w[ROOM];
    int y[ROOM] = {0};
    for (int axis = 0; axis < ROOM; axis++) {
        x[axis] = PICK(1, 4, 7, 12);
        w[axis] = PICK(1, 2, 3, 5);
    }
    x[1] = rarely(w[1] * groups, 3);
    if (try_convolution(convolution, rarely(rank - 2, PICK(0, 4, 6, 7))))
        return;
    printf("output groups %d", cudnnSetConvolutionGroupCount(convolution, rarely(groups, 0)));
    cudnnSetTensorNdDescriptorEx(tensor, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, rank, x);
    cudnnSetFilterNdDescriptor(filter, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, rarely(rank, 4), w);
    print_list("x", x, rank);
    print_list("w", w, rank);
    cudnnStatus_t status =
        cudnnGetConvolutionNdForwardOutputDim(convolution, tensor, filter, rarely(rank, 4), y);
    printf(" -> %d", status);
    print_list("y", y, status ? 0 : rank);
    puts("");
}

static void try_four_dimensions(cudnnTensorDescriptor_t tensor)
{
    static const int shapes[][4] = {
        {1, 1, 1, 1},          {0, 1, 1, 1},          {-1, 1, 1, 1},
        {1, 2047, 1024, 1024}, {1, 2048, 1024, 1024}, {1, 4096, 1024, 1024},
        {2, 1024, 1024, 1024}, {1, 1, 1, INT_MAX},    {65536, 65536, 65536, 65536},
    };
    for (size_t at = 0; at < sizeof shapes / sizeof *shapes; at++) {
        const int *dims = shapes[at];
        for (int format = 0; format < 2; format++) {
            print_list("4d", dims, 4);
            printf(" -> %d\n", cudnnSetTensor4dDescriptor(tensor, format, CUDNN_DATA_FLOAT, dims[0],
                                                          dims[1], dims[2], dims[3]));
        }
    }
}

int main(void)
{
    cudnnTensorDescriptor_t tensor;
    cudnnFilterDescriptor_t filter;
    cudnnConvolutionDescriptor_t convolution;
    if (cudnnCreateTensorDescriptor(&tensor) || cudnnCreateFilterDescriptor(&filter) ||
        cudnnCreateConvolutionDescriptor(&convolution))
        return 1;
    print_tensor(tensor);
    try_four_dimensions(tensor);
    for (int round = 0; round < ROUNDS; round++) {
        try_tensor(tensor);
        try_filter(filter);
        try_output(convolution, tensor, filter);
    }
    for (int status = 0; status < 6000; status++)
        printf("%d %s\n", status, cudnnGetErrorString(status));
    return cudnnDestroyTensorDescriptor(tensor) || cudnnDestroyFilterDescriptor(filter) ||
           cudnnDestroyConvolutionDescriptor(convolution);
}
