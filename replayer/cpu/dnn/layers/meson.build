dnn_sources += files(
  'activation.c',
  'activation_function.c',
  'arithmetic.c',
  'dropout.c',
  'dropout_mask.c',
  'pooling.c',
  'reduce.c',
  'softmax.c',
  'spatial_transformer.c',
  'transform.c',
)
