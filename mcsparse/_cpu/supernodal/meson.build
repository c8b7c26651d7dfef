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
  # Memory limits the sweeps, so they would gain nothing from AVX-512.
  foreach name : isa == 'avx512' ? ['eliminate'] : ['eliminate', 'sweep']
    py.extension_module(
      name + '_' + isa,
      name + '.pyx',
      cython_args: ['--module-name', 'mcsparse._cpu.supernodal.' + name + '_' + isa],
      c_args: flags + plain_loops + ['-DREAL_BYTES=8'],
      include_directories: '../banded',
      install: true,
      subdir: folder,
    )
  endforeach
endforeach
