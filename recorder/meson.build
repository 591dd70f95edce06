rendezvous = files('processes.c', 'rendezvous.c', 'standby.c')

probe = shared_module(
  'culprit-probe',
  'probe/allocations.c', 'probe/calls.c', 'probe/capture.c', 'probe/channel.c', 'probe/copies.c',
  'probe/cupti_tap.c', 'probe/driver.c', 'probe/facts.c', 'probe/handles.c', 'probe/images.c',
  'probe/interpose.c', 'probe/launches.c', 'probe/modules.c', 'probe/peek.c', 'probe/progress.c',
  'probe/settings.c', 'probe/snapshots.c',
  'probe/host_pointers.c', 'probe/last_error.c', 'probe/parts.c', 'probe/plans.c', 'probe/typed.c',
  'probe/loaded.c', 'probe/stderr_tap.c', 'probe/tensors.c',
  'probe/frames.c', 'probe/native_stack.c', 'probe/python_layout.c', 'probe/python_lines.c',
  'probe/python_stack.c', 'probe/stacks.c',
  'probe/rebinding.c', 'probe/staging.c', 'probe/torch_operators.c', 'probe/torch_tensors.c',
  'probe/checkpoint_memory.c', 'probe/checkpoint_variables.c', 'probe/checkpoints.c',
  'probe/collectives.c', 'probe/communicators.c', 'probe/ranks.c',
  'probe/card_description.c', 'probe/compiled.c', 'probe/watched.c',
  'probe/clock.c', 'probe/control.c', 'probe/pause.c', 'probe/spin_lock.c', 'probe/waits.c',
  'probe/channel_bulk.c', 'probe/channel_calls.c', 'probe/channel_lanes.c',
  'probe/setters.c', 'probe/signatures.c', rendezvous,
  'probe/captures.c', 'probe/graph_inputs.c', 'probe/older_forms.c', 'probe/structs.c',
  map_source, api_glue['stubs'],
  dependencies: [api, cuda_headers, threads, libdl],
  link_args: [
    '-Wl,--version-script=' + api_glue['versions'].full_path(),
    '-Wl,--entry=probe_filter_binding', '-Wl,-z,now', '-Wl,-z,nodelete',
  ],
  link_depends: api_glue['versions'],
  install: true,
  install_dir: private_dir / 'recorder',
)

install_headers('../include/culprit.h')

# It runs in a loader namespace of its own, which no sanitizer's runtime can join.
audit = shared_module(
  'culprit-audit',
  'audit/audit.c', 'audit/exports.c', 'audit/notes.c', 'audit/static_tls.c', rendezvous,
  include_directories: root,
  override_options: ['b_sanitize=none'],
  install: true,
  install_dir: private_dir / 'recorder',
)

collector = declare_dependency(
  dependencies: [schema, threads, libdl],
  link_with: static_library(
    'collector',
    'collector/bulk.c', 'collector/collection.c', 'collector/collector.c',
    'collector/failures.c', 'collector/loads.c',
    'collector/modules.c', 'collector/triton_cache.c', 'collector/source.c',
    'collector/lifetimes.c', 'collector/live.c', 'collector/liveness.c',
    'collector/window.c', 'collector/window_room.c', 'collector/window_seals.c',
    'collector/cards.c', 'collector/error_output.c', 'collector/symbols.c',
    'collector/attachment.c', 'collector/card_survey.c', 'collector/control.c',
    'collector/outside.c', 'collector/watchdog.c', rendezvous,
    'collector/dynamic.c', 'collector/library_files.c', 'collector/machine.c',
    'collector/other_copies.c', 'collector/packages.c', 'collector/unresolved.c',
    dependencies: schema,
  ),
)
