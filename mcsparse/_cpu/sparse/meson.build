folder = 'mcsparse/_cpu/sparse'

# Rows are short and indirect: vectorising or cloning their loops only adds start-up cost.
row_loops = cc.get_supported_arguments(
  '-fno-tree-loop-vectorize', '-fno-unswitch-loops', '-fno-split-loops',
  '-fno-version-loops-for-strides', '-fno-tree-loop-distribute-patterns',
  '-fno-ivopts', '-falign-loops=32',
  '-Wno-unused', '-Wno-discarded-qualifiers',  # Cython's code for fused types draws these
  '-Wno-incompatible-pointer-types-discards-qualifiers',
)
# GCC would unroll a short fixed loop before it could vectorise it.
vector_windows = cc.get_supported_arguments('--param=max-completely-peel-times=1')

foreach name : ['layout', 'rearrange', 'substitution', 'survey', 'tasks']
  c_args = {'survey': vector_windows, 'tasks': []}.get(name, row_loops)
  py.extension_module(name, name + '.pyx', c_args: c_args, install: true, subdir: folder)
endforeach

foreach isa, flags : isa_args
  if isa != 'avx512'
    foreach name : ['factor', 'pattern', 'sweep']
      py.extension_module(
        name + '_' + isa,
        name + '.pyx',
        cython_args: ['--module-name', 'mcsparse._cpu.sparse.' + name + '_' + isa],
        c_args: flags + (name == 'pattern' ? [] : row_loops),
        install: true,
        subdir: folder,
      )
    endforeach
  endif
endforeach
