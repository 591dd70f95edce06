executable('convolve', 'convolve.c', dependencies: dnn)
executable('tensor_facts', 'tensor_facts.c', dependencies: dnn)
