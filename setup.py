"""Compile the Cython modules. Everything else is declared in pyproject.toml."""

import os
import re
import sys
import sysconfig
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CHECK_BOUNDS = os.environ.get("OVX_BOUNDS_CHECK") == "1"
# A regular expression that limits the build to the modules whose name it matches.
MODULE_PATTERN = os.environ.get("OVX_BUILD", "")
PLATFORM = sysconfig.get_platform()
FLAGS = ["-O3", "-g0", "-ffp-contract=fast", "-fno-math-errno", "-fno-strict-aliasing"]
FLAGS += ["-Wno-unused-function"]  # no module uses all of `_kernels/simd/`

# `_kernels/core/cpu_features.pxi` detects the same features at run time.
CPU_FEATURES: dict[str, list[str]] = {"baseline": []}
if PLATFORM.endswith(("x86_64", "amd64", "universal2")):
    AVX2_FEATURES = ["avx2", "fma", "bmi", "popcnt", "f16c"]
    AVX512_FEATURES = ["avx512f", "avx512dq", "avx512bw", "avx512vl"]
    CPU_FEATURES |= {"avx2": AVX2_FEATURES, "avx512": AVX2_FEATURES + AVX512_FEATURES}

# Each template is translated to C once, and compiled for each instruction set:
# `inference.float32` becomes `inference.avx2_float32`, and so on.
SIMD_TEMPLATES = [
    f"ovx._kernels.{package}.{dtype}"
    for package in ("inference", "solver")
    for dtype in ("float32", "float64")
]
# Cython's memoryview code, compiled once for all SIMD modules.
SHARED_UTILITY_MODULE = "ovx._kernels._cython_utility"


def get_source_path(module_name, suffix=".pyx"):
    return f"src/{module_name.replace('.', '/')}{suffix}"


def create_extension(name, source, cpu_features=(), **macros):
    macros["NPY_NO_DEPRECATED_API"] = "NPY_1_7_API_VERSION"
    # The arm64 half of a universal2 module always uses the baseline.
    prefix = ["-Xarch_x86_64"] if PLATFORM.endswith("universal2") else []
    cpu_flags = [flag for feature in cpu_features for flag in (*prefix, f"-m{feature}")]
    return Extension(
        name,
        [source],
        include_dirs=[numpy.get_include()],
        define_macros=list(macros.items()),
        extra_compile_args=[*FLAGS, *cpu_flags],
    )


def translate_to_c(extensions, **options):
    return cythonize(
        extensions,
        build_dir="build/checked" if CHECK_BOUNDS else "build/cython",
        include_path=["src"],
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECK_BOUNDS,
            "initializedcheck": CHECK_BOUNDS,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
            "freethreading_compatible": True,
        },
        **options,
    )


def create_scalar_extensions():
    """Return an extension for each .pyx file that is not a SIMD template."""
    paths = sorted(Path("src/ovx").rglob("*.pyx"))
    names = [".".join(path.with_suffix("").parts[1:]) for path in paths]
    return translate_to_c(
        [
            create_extension(name, get_source_path(name))
            for name in names
            if name not in SIMD_TEMPLATES and re.search(MODULE_PATTERN, name)
        ]
    )


def specialize_source(source, template_name, module_name):
    """Return the C `source` of a template, as that of the module `module_name`."""
    init_name = f"PyInit_{module_name.rpartition('.')[2]}"
    substitutions = {
        rf'"{re.escape(template_name)}(?=[."])': f'"{module_name}',
        r"\bPyInit_float(32|64)\b": init_name,
        # Redefining CYTHON_INLINE would also force the inlining of Cython's utility
        # code, which takes a third longer to compile.
        r"static CYTHON_INLINE(?=[^(;\n]*__pyx_f_3ovx)": "static ALWAYS_INLINE",
        # Constructors are mostly argument parsing, so they are optimized for size.
        r"static int(?= __pyx_p[fw]_3ovx\w*__init__\()": "static COLD int",
    }
    for pattern, replacement in substitutions.items():
        source, count = re.subn(pattern, replacement, source)
        if not count:
            raise RuntimeError(f"pattern={pattern!r} is not in {template_name}.")
    return source


def create_simd_variant(template, name, cpu_features):
    template_path = Path(template.sources[0])
    path = template_path.with_stem(name.rpartition(".")[2])
    source = specialize_source(template_path.read_text("utf-8"), template.name, name)
    if not path.exists() or path.read_text("utf-8") != source:  # keeps the timestamp
        path.write_text(source, "utf-8")
    extension = create_extension(
        name, path.as_posix(), cpu_features, OVX_BITS=name[-2:]
    )
    extension.include_dirs.append("src/ovx/_kernels/simd")
    extension.depends.append("src/ovx/_kernels/simd/vector.h")
    return extension


def create_simd_extensions():
    """Return an extension for each SIMD template and instruction set."""
    variants = {}
    for template_name in SIMD_TEMPLATES:
        package, _, dtype = template_name.rpartition(".")
        for instruction_set, cpu_features in CPU_FEATURES.items():
            name = f"{package}.{instruction_set}_{dtype}"
            if re.search(MODULE_PATTERN, name):
                variants.setdefault(template_name, []).append((name, cpu_features))
    if not variants:
        return []
    utility_source = get_source_path(SHARED_UTILITY_MODULE, ".c")
    *templates, utility = translate_to_c(
        [create_extension(name, get_source_path(name)) for name in variants]
        + [create_extension(SHARED_UTILITY_MODULE, utility_source)],
        shared_utility_qualified_name=SHARED_UTILITY_MODULE,
    )
    return [
        create_simd_variant(template, name, cpu_features)
        for template in templates
        for name, cpu_features in variants[template.name]
    ] + [utility]


class BuildWithZig(build_ext):
    """Build with Zig's Clang on Windows, because MSVC has no vector extensions."""

    def build_extension(self, ext):
        output_path = Path(self.get_ext_fullpath(ext.name))
        output_path.parent.mkdir(parents=True, exist_ok=True)
        is_free_threaded = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
        python_library = "python{}{}".format(*sys.version_info) + "t" * is_free_threaded
        # Python's headers define these macros only for MSVC.
        macros = [*ext.define_macros, ("MS_WIN64", "1")]
        macros += [("Py_GIL_DISABLED", "1")] * is_free_threaded
        cpu = "aarch64" if PLATFORM.endswith("arm64") else "x86_64"
        self.spawn(
            # Without `-target`, Zig would use all features of the build machine's CPU.
            [sys.executable, "-m", "ziglang", "cc", "-target", f"{cpu}-windows-gnu"]
            + ["-shared", "-w", *ext.extra_compile_args]
            + [f"-I{path}" for path in self.include_dirs + ext.include_dirs]
            + [f"-D{name}={value}" for name, value in macros]
            + [f"-L{path}" for path in self.library_dirs if Path(path).is_dir()]
            + [*ext.sources, f"-l{python_library}", "-o", str(output_path)]
        )
        for import_library in output_path.parent.glob(
            f"{Path(ext.sources[0]).stem}*.lib"
        ):
            import_library.unlink()


setup(
    ext_modules=create_simd_extensions() + create_scalar_extensions(),
    cmdclass={"build_ext": BuildWithZig} if PLATFORM.startswith("win") else {},
    options={"build_ext": {"parallel": os.cpu_count()}},
)
