up_from_bin = []
foreach part : get_option('bindir').split('/')
  up_from_bin += '..'
endforeach

page_parts = []
foreach name, file : {'page_style': 'page.css', 'page_body': 'page.html', 'page_script': 'page.js'}
  page_parts += custom_target(
    input: 'export' / file,
    output: name + '.c',
    command: [python, files('../schema/embed.py'), name, '@INPUT@', '@OUTPUT@'],
  )
endforeach

culprit = executable(
  'culprit',
  'announcement.c', 'attach.c', 'bisect.c', 'bisect_printing.c', 'budget.c', 'call_listing.c',
  'call_printing.c', 'cudnn_log.c', 'destination.c', 'diff.c', 'doctor.c', 'dump.c', 'env.c',
  'explain.c', 'export.c', 'import.c', 'job.c', 'job_search.c', 'json.c', 'main.c',
  'mark_printing.c', 'memory_cap.c', 'minimize.c', 'npy.c', 'output.c', 'patience.c', 'processes.c',
  'prose_html.c', 'prose_markdown.c', 'prose_terminal.c', 'rank_printing.c', 'record.c',
  'recording_options.c', 'redact.c', 'reducing.c', 'replay.c', 'report_json.c', 'report_names.c',
  'report_words.c', 'seal.c', 'selftest.c', 'shell_words.c', 'show.c', 'stack_printing.c',
  'standby_collector.c', 'summary.c', 'terminal.c', 'trace_name.c', 'value_printing.c', 'verdict.c',
  'export/memory_history.c', 'export/page.c', 'export/page_calls.c', 'export/page_memory.c',
  'export/perfetto.c',
  'selftest/checks.c', 'selftest/cudnn_checks.c', 'selftest/cupti_checks.c',
  'selftest/driver_checks.c', 'selftest/rig.c', 'selftest/runner.c', 'selftest/whole_checks.c',
  page_parts,
  c_args: '-DCULPRIT_PRIVATE_DIR_FROM_BIN="@0@"'.format('/'.join(up_from_bin) / private_name),
  dependencies: [collector, importer, replayer, emulator_profile, libm],
  install: true,
)
