replayer_needs = [schema, ptx, dnn, cuda_headers, libdl]
replayer = declare_dependency(
  dependencies: replayer_needs,
  link_with: static_library(
    'replayer',
    'engine.c', 'ranges.c', 'report.c', 'wording.c',
    'cpu/device.c', 'cpu/faults.c', 'cpu/kernels.c', 'cpu/library.c', 'cpu/modules.c',
    'gpu/child.c', 'gpu/device.c', 'gpu/driver.c', 'gpu/library.c', 'gpu/memory.c',
    'explain/coverage.c', 'explain/device_failure.c', 'explain/environment.c', 'explain/explain.c',
    'explain/failed_calls.c', 'explain/reissued.c',
    dependencies: replayer_needs,
  ),
)
