handler_glue = custom_target(
  'reference_handlers',
  input: 'generate_handlers.py',
  output: ['handlers.h', 'handlers.c'],
  command: [python, '-B', '@INPUT@', '@OUTDIR@', cuda_include_dirs],
  env: {'PYTHONPATH': api_dir},
  depend_files: [api_tables, api_generator],
)

reference_needs = [base, api, cuda_headers, libm, libdl, parallel]
reference = declare_dependency(
  sources: handler_glue[0],
  # Whole, since the table of handlers refers to them weakly.
  link_whole: static_library(
    'reference',
    'calls.c', 'names.c', 'objects.c', 'operation.c', 'sizes.c',
    handler_glue, math_sources, dnn_sources, blas_sources,
    dependencies: reference_needs,
    pic: true,
  ),
  dependencies: reference_needs,
)
