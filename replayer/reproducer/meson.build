reproducer_signatures = custom_target(
  input: 'generate_types.py',
  output: 'signatures.c',
  command: [python, '-B', '@INPUT@', '@OUTPUT@'],
  env: {'PYTHONPATH': api_dir},
  depend_files: api_tables,
)

reproducer_support = custom_target(
  input: 'shipped/support.h',
  output: 'support_text.c',
  command: [python, files('../../schema/embed.py'), 'reproducer_support', '@INPUT@', '@OUTPUT@'],
)

reproducer = declare_dependency(
  dependencies: replayer,
  link_with: static_library(
    'reproducer',
    'companions.c', 'data.c', 'kernels.c', 'library.c', 'places.c', 'reproducer.c', 'source.c',
    'transfers.c', reproducer_signatures, reproducer_support,
    dependencies: replayer,
  ),
)
