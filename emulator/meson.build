emulator_profile = declare_dependency(
  link_with: static_library(
    'emulator_profile', 'machine.c', 'profile.c', dependencies: base, pic: true),
  dependencies: base,
)

emulator_dir = private_dir / 'emulator'

entry_glue = custom_target(
  'emulator_entries',
  input: 'generate_entries.py',
  output: [
    'driver_entries.c', 'runtime_entries.c', 'cupti_entries.c',
    'driver_handlers.h', 'runtime_handlers.h', 'cupti_handlers.h', 'runtime_12_entries.c',
  ],
  command: [python, '@INPUT@', '@OUTDIR@', cuda_include_dirs],
  env: {'PYTHONPATH': api_dir},
  depend_files: [files('entries.api', 'entry_table.py'), api_tables],
)

stand_in = declare_dependency(
  sources: [entry_glue[3], entry_glue[4], entry_glue[5]],
  # Its own calls must not reach an interposer, and its threads and exit handler outlive dlclose.
  link_args: ['-Wl,-Bsymbolic', '-Wl,-z,nodelete'],
  dependencies: [base, cuda_headers, threads],
)
stand_in_options = {'install': true, 'install_dir': emulator_dir, 'install_rpath': '$ORIGIN'}

stand_in_driver = shared_library(
  'cuda', entry_glue[0],
  'driver/address_space.c', 'driver/allocations.c', 'driver/calls.c', 'driver/capture.c',
  'driver/code.c', 'driver/context_settings.c', 'driver/contexts.c', 'driver/copies.c',
  'driver/devices.c', 'driver/entry_points.c', 'driver/events.c', 'driver/fills.c',
  'driver/functions.c', 'driver/graph_launch.c', 'driver/graph_memory.c', 'driver/graph_nodes.c',
  'driver/graphs.c', 'driver/handles.c', 'driver/heap.c', 'driver/host_functions.c',
  'driver/launch.c', 'driver/messages.c', 'driver/modules.c', 'driver/occupancy.c',
  'driver/pointers.c', 'driver/pools.c', 'driver/queue.c', 'driver/start.c', 'driver/streams.c',
  'driver/user_objects.c', 'driver/virtual_memory.c',
  soversion: '1',
  dependencies: [stand_in, emulator_profile, ptx, libdl],
  kwargs: stand_in_options,
)

# NVIDIA's other libraries give each symbol their soname as its version.
over_driver = declare_dependency(
  link_with: stand_in_driver, link_args: '-Wl,--default-symver', dependencies: stand_in)

runtime_handlers = static_library(
  'runtime_handlers',
  'runtime/calls.c', 'runtime/copies.c', 'runtime/devices.c', 'runtime/graph_nodes.c',
  'runtime/graphs.c', 'runtime/kernels.c', 'runtime/memory.c', 'runtime/properties.c',
  'runtime/registry.c', 'runtime/streams.c', 'runtime/version_12.c',
  dependencies: stand_in,
  pic: true,
)

shared_library(
  'cudart', entry_glue[1],
  soversion: '13',
  link_whole: runtime_handlers,
  dependencies: over_driver,
  kwargs: stand_in_options,
)

shared_library(
  'cudart-12', entry_glue[6],
  soversion: '12',
  link_args: '-Wl,-soname,libcudart.so.12',
  link_whole: runtime_handlers,
  dependencies: over_driver,
  kwargs: stand_in_options,
)

stand_in_math = shared_library(
  'culprit-math',
  'math/calls.c', 'math/copies.c', 'math/handles.c', 'math/statuses.c', 'math/support.c',
  'math/versions.c', 'math/work.c',
  link_with: stand_in_driver,
  dependencies: [stand_in, reference],
  kwargs: stand_in_options,
)

math_libraries = {'cudnn': ['7', '8', '9'], 'cublas': ['11', '12', '13'], 'cublasLt': ['11', '12', '13']}
foreach name, majors : math_libraries
  foreach major : majors
    exports = custom_target(
      name + major + '_exports',
      input: 'generate_math.py',
      output: name + major + '_exports.c',
      command: [python, '-B', '@INPUT@', name.to_lower(), major, '@OUTPUT@', cuda_include_dirs],
      env: {'PYTHONPATH': api_dir},
      depend_files: [api_tables, api_generator],
    )
    # One folder cannot have two targets of one name, so an older version's file has another.
    is_newest = major == majors[-1]
    shared_library(
      is_newest ? name : name + '-' + major, exports,
      soversion: major,
      link_args: '-Wl,-soname,lib@0@.so.@1@'.format(name, major),
      link_with: stand_in_math,
      dependencies: over_driver,
      override_options: ['b_sanitize=none', 'optimization=0', 'debug=false'],
      kwargs: stand_in_options,
    )
  endforeach
endforeach

foreach name, major : {'cupti': '13', 'cupti-12': '12'}
  shared_library(
    name, entry_glue[2], 'cupti/calls.c',
    soversion: major,
    c_args: '-DBUILT_FOR_CUDA_MAJOR=' + major,
    link_args: '-Wl,-soname,libcupti.so.' + major,
    dependencies: over_driver,
    kwargs: stand_in_options,
  )
endforeach

shared_library(
  'nccl', 'nccl/collectives.c', 'nccl/communicators.c', 'nccl/groups.c', 'nccl/mesh.c',
  'nccl/reduction.c', '../replayer/cpu/math/elements.c',
  soversion: '2',
  link_with: stand_in_driver,
  dependencies: [stand_in, api, libm],
  kwargs: stand_in_options,
)

# For the collector alone, so it does not have NVML's name.
shared_module(
  'culprit-nvml', 'nvml/calls.c',
  dependencies: emulator_profile,
  install: true,
  install_dir: emulator_dir,
)

# An audit library has a libc of its own, where no sanitizer runtime is loaded.
shared_library(
  'culprit-redirect', 'redirect.c',
  dependencies: libdl,
  override_options: 'b_sanitize=none',
  install: true,
  install_dir: emulator_dir,
)
