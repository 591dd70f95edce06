emulator_profile = declare_dependency(
  link_with: static_library('emulator_profile', 'profile.c', dependencies: base, pic: true),
  dependencies: base,
)
