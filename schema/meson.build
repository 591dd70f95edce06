api_tables = files(
  'api/common.api', 'api/runtime.api', 'api/driver.api', 'api/cublas.api', 'api/cublaslt.api',
  'api/cudnn.api', 'api/cudnn_backend.api', 'api/cudnn_convolution.api', 'api/cudnn_layers.api',
  'api/cudnn_normalization.api', 'api/cudnn_releases.api', 'api/cudnn_sequences.api',
  'api/cuda_graphs.api', 'api/cuda_memory.api',
  'api/nccl.api', 'api/api_table.py', 'api/vendor_headers.py',
)
api_generator = files('api/generate.py')
api_dir = meson.current_source_dir() / 'api'

api_glue = {}
foreach part, ending : {'functions': '.c', 'constants': '.c', 'stubs': '.c', 'versions': '.map'}
  api_glue += {part: custom_target(
    'api_' + part,
    output: 'api_' + part + ending,
    depend_files: api_tables,
    command: [python, '-B', api_generator, part, '@OUTPUT@', cuda_include_dirs],
  )}
endforeach

# What the probe may use.
api = declare_dependency(
  include_directories: root,
  link_with: static_library(
    'api', 'api/api.c', 'api/boxes.c', 'api/collectives.c', 'api/lines.c', 'api/plans.c', 'api/shapes.c', 'operator.c',
    api_glue['functions'], api_glue['constants'],
    include_directories: root, dependencies: cuda_headers,
  ),
)

trace_sql = custom_target(
  'trace_sql',
  input: 'trace.sql',
  output: 'trace_sql.c',
  command: [python, files('embed.py'), 'trace_sql', '@INPUT@', '@OUTPUT@'],
)

schema_needs = [base, api, image, sqlite, zstd, xxhash, cuda_headers]
schema = declare_dependency(
  dependencies: schema_needs,
  link_with: static_library(
    'schema',
    'blocks.c', 'call.c', 'damage.c', 'failure.c', 'module.c', 'payload.c', 'query.c', 'streams.c',
    'gathered_writes.c', 'marks.c', 'packing.c', 'trace.c', 'writer.c', 'writer_move.c', 'writer_space.c',
    'graphs.c', 'graph_capture.c', 'graph_nodes.c', 'graph_schedule.c',
    'installation.c', 'stack.c', 'storage.c',
    trace_sql,
    dependencies: schema_needs,
  ),
)
