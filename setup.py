"""Reads the package's metadata from settings.ini."""

from configparser import ConfigParser

from setuptools import find_packages, setup

settings = ConfigParser()
settings.read("settings.ini", encoding="utf-8")
package = settings["package"]

setup(
    version=package["version"],
    description=package["description"],
    python_requires=package["python"],
    install_requires=package["requirements"].strip().splitlines(),
    extras_require={name: text.strip().splitlines() for name, text in settings["extras"].items()},
    packages=[*find_packages(include=["tango_nb*"]), "tango_nb.experiments", "tango_nb.published"],
    package_dir={"tango_nb.experiments": "nbs/experiments", "tango_nb.published": "outputs"},
    package_data={
        "tango_nb.experiments": ["*.ipynb"],
        "tango_nb.data": ["*.csv"],
        "tango_nb.published": ["**/*.csv", "predictions/**/*.parquet", "tables/*.md"],
    },
    exclude_package_data={"tango_nb.published": ["local/*", "runs/*"]},  # the user's own runs
)
