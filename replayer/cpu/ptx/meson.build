ptx = declare_dependency(
  link_with: static_library('ptx', '../memory.c', dependencies: [base, image, libm], pic: true),
  dependencies: [base, image, libm],
)
