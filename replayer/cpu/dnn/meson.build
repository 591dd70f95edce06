dnn_sources = files('arguments.c', 'tensors.c')

subdir('backend')
subdir('convolution')
subdir('layers')
subdir('normalization')
subdir('sequences')
