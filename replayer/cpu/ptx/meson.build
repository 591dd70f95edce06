# Results must be rounded as the PTX says: no fusing, and no assuming the rounding mode.
ptx_flags = ['-ffp-contract=off', '-frounding-math', '-fno-math-errno']
# Loading two fields at once just after they were stored one by one stalls the processor.
unpaired = meson.get_compiler('c').get_id() == 'gcc' ? ['-fno-tree-slp-vectorize'] : []

# The quick paths are compiled for each instruction set, and chosen at run time. They always round
# to nearest, and their loops are vectorised only at -O3.
quick_flags = ['-ffp-contract=off', '-fno-math-errno', '-fno-trapping-math', '-fno-strict-aliasing']
quick_flags += get_option('optimization') == '2' ? ['-O3'] : []
instruction_sets = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  instruction_sets += {'avx2': ['-mavx2', '-mfma', '-mf16c', '-mbmi', '-mbmi2']}
endif
quick_objects = []
foreach name, flags : instruction_sets
  quick_objects += static_library(
    'quick_' + name,
    'quick/collectives.c', 'quick/floats.c', 'quick/integers.c', 'quick/loads.c', 'quick/paths.c',
    'quick/stores.c',
    c_args: quick_flags + unpaired + flags + '-DINSTRUCTION_SET=@0@'.format(name),
    dependencies: [base, image],
    pic: true,
  ).extract_all_objects(recursive: false)
endforeach

parallel = declare_dependency(
  link_with: static_library('parallel', '../math/parallel.c', dependencies: [base, threads], pic: true),
  dependencies: threads,
)

ptx = declare_dependency(
  link_with: static_library(
    'ptx',
    '../memory.c', '../tensor_blocks.c',
    # Loading
    'module.c', 'names.c', 'variables.c',
    # Decoding
    'body.c', 'depot.c', 'kernel.c', 'lines.c', 'opcodes.c', 'operands.c', 'rank.c', 'types.c',
    'plan.c', 'stretches.c', 'quick/choice.c',
    # Operations
    'op_atomic.c', 'op_barrier.c', 'op_bits.c', 'op_call.c', 'op_cluster.c', 'op_compare.c', 'op_control.c',
    'op_convert.c', 'op_copy.c', 'op_float.c', 'op_integer.c', 'op_matrix.c', 'op_matrix_memory.c',
    'op_mbarrier.c', 'op_memory.c', 'op_move.c', 'op_warp.c', 'assert.c', 'fragments.c', 'printf.c', 'specials.c',
    # Running
    'access.c', 'arithmetic.c', 'detour.c', 'flow.c', 'frames.c', 'objects.c', 'region.c',
    'overreads.c', 'report.c', 'run.c', 'schedule.c', 'forms.c', 'indices.c',
    'block.c', 'heap.c', 'residents.c', 'share.c', 'workers.c',
    # Checks beyond bounds
    '../footprint.c', '../non_finite.c', 'checks/backlog.c', 'checks/births.c',
    'checks/block_races.c', 'checks/checker.c', 'checks/concerns.c', 'checks/divergence.c',
    'checks/grid_races.c', 'checks/log.c', 'checks/orders.c', 'checks/pages.c', 'checks/unset.c',
    objects: quick_objects,
    c_args: ptx_flags + unpaired,
    dependencies: [base, image, libm, parallel],
    pic: true,
  ),
  dependencies: [base, image, libm, parallel],
)
