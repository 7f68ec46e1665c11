from setuptools import setup

from hotloop.build import cythonize

setup(ext_modules=cythonize("islands/*.pyx"))
