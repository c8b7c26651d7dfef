folder = 'mcsparse/_cpu/supernodal'

# The kernels do their own vectorising, and their other loops are short.
plain_loops = cc.get_supported_arguments(
  '-fno-tree-vectorize', '-fno-unswitch-loops', '-fno-split-loops',
  '-fno-version-loops-for-strides', '-fno-tree-loop-distribute-patterns', '-Wno-unused',
  '-fno-inline-functions-called-once',
)

foreach name : ['panels', 'scaling', 'symbolic']
  py.extension_module(
    name, name + '.pyx', c_args: ['-O2', plain_loops], install: true, subdir: folder,
  )
endforeach

foreach isa, flags : isa_args
  builds = {'eliminate_single': ['eliminate', '4'], 'eliminate_double': ['eliminate', '8']}
  if isa != 'avx512'  # memory limits the sweeps
    builds += {'sweep': ['sweep', '8']}
  endif
  foreach name, build : builds
    py.extension_module(
      name + '_' + isa,
      build[0] + '.pyx',
      cython_args: ['--module-name', 'mcsparse._cpu.supernodal.' + name + '_' + isa],
      c_args: flags + plain_loops + ['-DREAL_BYTES=' + build[1]],
      include_directories: '../banded',
      install: true,
      subdir: folder,
    )
  endforeach
endforeach
