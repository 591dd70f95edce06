reduce_sources = files(
  'cut.c', 'fold.c', 'goal.c', 'graph_needs.c', 'minimize.c', 'redact.c', 'redact_records.c',
  'redact_tables.c', 'rewrite.c', 'rewrite_tables.c', 'selection.c', 'stand_in_notes.c',
  'stand_ins.c',
)
