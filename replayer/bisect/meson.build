bisect_sources = files(
  'answers.c', 'bisect.c', 'choices.c', 'loaded.c', 'pip.c', 'search.c', 'state.c', 'trial.c',
  'versions.c', 'wheels.c',
)
