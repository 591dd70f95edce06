emulator_profile = declare_dependency(
  link_with: static_library('emulator_profile', 'profile.c', dependencies: base, pic: true),
  dependencies: base,
)

emulator_dir = private_dir / 'emulator'
api_dir = meson.project_source_root() / 'schema/api'

entry_glue = custom_target(
  'emulator_entries',
  input: 'generate_entries.py',
  output: [
    'driver_entries.c', 'runtime_entries.c', 'cudnn_entries.c', 'cupti_entries.c',
    'driver_handlers.h', 'runtime_handlers.h', 'cudnn_handlers.h', 'cupti_handlers.h',
  ],
  command: [python, '@INPUT@', '@OUTDIR@', cuda_include_dirs],
  env: {'PYTHONPATH': api_dir},
  depend_files: files(
    'entries.api', 'entry_table.py',
    api_dir / 'api_table.py', api_dir / 'vendor_headers.py',
    api_dir / 'common.api', api_dir / 'runtime.api', api_dir / 'driver.api', api_dir / 'cudnn.api',
  ),
)

stand_in = declare_dependency(
  sources: [entry_glue[4], entry_glue[5], entry_glue[6], entry_glue[7]],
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
  'driver/functions.c', 'driver/handles.c', 'driver/heap.c', 'driver/launch.c',
  'driver/messages.c', 'driver/modules.c', 'driver/pointers.c', 'driver/queue.c',
  'driver/start.c', 'driver/streams.c', 'driver/virtual_memory.c',
  soversion: '1',
  dependencies: [stand_in, emulator_profile, ptx, libdl],
  kwargs: stand_in_options,
)

# NVIDIA's other libraries give each symbol their soname as its version.
over_driver = declare_dependency(
  link_with: stand_in_driver, link_args: '-Wl,--default-symver', dependencies: stand_in)

shared_library(
  'cudart', entry_glue[1],
  'runtime/calls.c', 'runtime/copies.c', 'runtime/devices.c', 'runtime/kernels.c',
  'runtime/memory.c', 'runtime/properties.c', 'runtime/registry.c', 'runtime/streams.c',
  soversion: '13',
  dependencies: over_driver,
  kwargs: stand_in_options,
)

shared_library(
  'cudnn', entry_glue[2],
  'cudnn/algorithms.c', 'cudnn/calls.c', 'cudnn/convolution.c', 'cudnn/descriptors.c',
  'cudnn/handle.c',
  soversion: '9',
  dependencies: [over_driver, dnn],
  kwargs: stand_in_options,
)

shared_library(
  'cupti', entry_glue[3], 'cupti/calls.c',
  soversion: '13',
  dependencies: over_driver,
  kwargs: stand_in_options,
)

# An audit library has a libc of its own, where no sanitizer runtime is loaded.
shared_library(
  'culprit-redirect', 'redirect.c',
  dependencies: libdl,
  override_options: 'b_sanitize=none',
  install: true,
  install_dir: emulator_dir,
)
