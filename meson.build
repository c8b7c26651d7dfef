project(
  'mcsparse', 'c', 'cython',
  meson_version: '>=1.3',
  default_options: ['buildtype=release', 'c_std=gnu11,c11'],
)

py = import('python').find_installation(pure: false)
cc = meson.get_compiler('c')
if cc.get_id() == 'msvc'
  error('The kernels use the vector types of GCC and Clang. Set CC to clang-cl, or to MinGW-w64\'s gcc.')
endif

checked = get_option('boundscheck') ? 'True' : 'False'
add_project_arguments(
  '-Xboundscheck=' + checked,
  '-Xinitializedcheck=' + checked,
  '-Xwraparound=False',
  '-Xcdivision=True',
  '-Xfreethreading_compatible=True',
  '-I' + meson.project_source_root(),
  language: 'cython',
)

# Cython's own complex type multiplies twice as fast as C99's. Never add -ffast-math or
# -fcx-limited-range: they remove NaN checks and overflow at extreme scales.
add_project_arguments(
  '-DCYTHON_CCOMPLEX=0',
  cc.get_supported_arguments('-fno-math-errno', '-fno-trapping-math', '-ffp-contract=fast'),
  language: 'c',
)

# GCC can give two live arrays of inlined functions the same stack slot. With GCC 12 that made
# AVX-512 banded factors wrong.
add_project_arguments(cc.get_supported_arguments('-fstack-reuse=none'), language: 'c')

# Hot kernels are built once per instruction set; _cpu/isa.py picks one at run time.
isa_args = {'baseline': []}
has_avx = host_machine.cpu_family() == 'x86_64' and cc.get_argument_syntax() == 'gcc'
avx2 = ['-mavx2', '-mfma']
if has_avx and host_machine.system() == 'windows' and cc.get_id() == 'gcc'
  # There GCC does not align the stack for the wide registers that it spills (its bug 54412).
  avx2 += '-Wa,-muse-unaligned-vector-move'
  has_avx = cc.has_argument(avx2[-1])
endif
if has_avx
  isa_args += {
    'avx2': avx2,
    'avx512': avx2 + ['-mavx512f', '-mavx512dq', '-mavx512vl', '-mprefer-vector-width=512'],
  }
endif

# The Cython sources come along: tracebacks show their lines.
install_subdir('mcsparse', install_dir: py.get_install_dir(), install_tag: 'python-runtime')
subdir('mcsparse/_cpu')
