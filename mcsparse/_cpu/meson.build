py.extension_module('cpuid', 'cpuid.pyx', install: true, subdir: 'mcsparse/_cpu')

subdir('parallel')
subdir('graph')
subdir('sparse')
subdir('supernodal')
subdir('laplacian')
subdir('krylov')
subdir('banded')
