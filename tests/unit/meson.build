subdir('ptx')
subdir('dnn')
