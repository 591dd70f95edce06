subdir('bisect')
subdir('ranks')
subdir('slice')
subdir('reduce')

replayer_needs = [schema, ptx, reference, cuda_headers, libdl, threads]
replayer = declare_dependency(
  dependencies: replayer_needs,
  link_with: static_library(
    'replayer',
    'engine.c', 'engine_collectives.c', 'engine_copies.c', 'engine_graphs.c',
    'engine_memory.c', 'engine_survey.c', 'engine_window.c',
    'reissue.c', 'report.c', 'statuses.c', 'until.c', 'watch.c', 'wording.c',
    'cpu/device.c', 'cpu/faults.c', 'cpu/kernels.c', 'cpu/library.c', 'cpu/model.c',
    'cpu/modules.c', 'cpu/operands.c', 'cpu/reserves.c', 'cpu/results.c', 'cpu/tensor_bounds.c',
    'cpu/graphs.c', 'cpu/sharing.c', 'gpu/graphs.c',
    'cpu/phrases.c', 'cpu/operator_ranges.c', 'cpu/operators.c',
    'cpu/operand_spans.c', 'cpu/snapshots.c', 'cpu/transfers.c',
    'cpu/checks/hangs.c', 'cpu/checks/inspection.c', 'cpu/checks/kernel_findings.c',
    'cpu/checks/lineage.c', 'cpu/checks/stream_order.c', 'cpu/checks/stream_races.c',
    'cpu/checks/uninitialised.c',
    'gpu/child.c', 'gpu/device.c', 'gpu/driver.c', 'gpu/library.c', 'gpu/loading.c', 'gpu/memory.c',
    'gpu/algorithms.c', 'gpu/attempts.c', 'gpu/backend.c', 'gpu/comparison.c', 'gpu/plans.c',
    'gpu/evidence.c', 'gpu/releases.c', 'gpu/spaces.c',
    'compare/arguments.c', 'compare/calls.c', 'compare/environment.c',
    'explain/deeper.c', 'explain/full_card.c', 'explain/hardware.c', 'explain/inventory.c',
    'explain/library_bug.c', 'explain/searches.c', 'explain/shortcut.c', 'explain/thread_race.c',
    'explain/known_limits.c', 'explain/wrong_device.c',
    'explain/card_support.c', 'explain/compatibility.c', 'explain/cudnn_copies.c',
    'explain/driver_support.c', 'explain/inquiry.c', 'explain/installed.c', 'explain/loader_faults.c',
    'explain/coverage.c', 'explain/device_failure.c', 'explain/environment.c', 'explain/explain.c',
    'explain/failed_calls.c', 'explain/reissued.c', 'explain/suspects.c', 'explain/tensor_cache.c',
    'explain/damaged.c', 'explain/broken_capture.c', 'explain/graph_work.c', 'explain/hang.c', 'explain/omissions.c',
    'explain/imported.c', 'explain/staged.c',
    bisect_sources, ranks_sources, slice_sources, reduce_sources,
    dependencies: replayer_needs,
  ),
)
