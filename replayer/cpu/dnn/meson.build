dnn = declare_dependency(
  link_with: static_library(
    'dnn', 'descriptors.c', 'elements.c', 'forward.c', 'forward_check.c',
    dependencies: [base, cuda_headers, libm],
    pic: true,
  ),
  dependencies: [base, cuda_headers, libm],
)
