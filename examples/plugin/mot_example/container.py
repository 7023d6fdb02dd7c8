"""A target that adds one file to the bundle, and leaves the engines to the default."""

from dataclasses import dataclass
from typing import Literal

from mot_cli.api import Build, Built, Target, hookimpl, option

CONTAINERFILE = """\
FROM python:{python}-slim
COPY . /bundle
RUN /bundle/install
ENTRYPOINT ["/bundle/run"]
"""


@dataclass(frozen=True)
class ContainerOptions:
    python: Literal["3.10", "3.11", "3.12"] = option("3.12", "The base image's Python.")


class Container(Target):
    """A bundle with a Containerfile."""

    Options = ContainerOptions
    options: ContainerOptions

    def build(self, build: Build) -> Built:
        (build.folder / "Containerfile").write_text(CONTAINERFILE.format(python=self.options.python))
        return Built(readme="Build an image with `podman build .`")


@hookimpl
def mot_target() -> type[Target]:
    return Container
