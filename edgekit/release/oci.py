"""OCI image layouts: finding an image in one, and putting a layer on top of it."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from edgekit.release.archive import Member, Members
from edgekit.runtime.errors import InputError
from edgekit.standing import Json

INDEX = "index.json"
REF_NAME = "org.opencontainers.image.ref.name"
_MEDIA = "application/vnd.oci.image."
_DOCKER_LAYER = "application/vnd.docker.image.rootfs.diff.tar"
_PATH = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


@dataclass(frozen=True)
class Image:
    digest: str | None  # None: the empty image
    tag: str | None
    config: Json
    layers: list[Json]
    layout: Members

    @property
    def architecture(self) -> str:
        return str(self.config["architecture"])


def empty_image(architecture: str) -> Image:
    config = {"architecture": architecture, "os": "linux", "rootfs": {"type": "layers", "diff_ids": []}}
    return Image(None, None, config, [], {})


def blob(layout: Members, descriptor: Json) -> Member:
    """The content that a descriptor names, after checking it."""
    name = _blob_name(descriptor["digest"])
    if name not in layout:
        raise InputError(f"{name} is missing")
    if f"sha256:{layout[name].sha256}" != descriptor["digest"] or layout[name].size != descriptor["size"]:
        raise InputError(f"{name} has changed since it was written")
    return layout[name]


def images(layout: Members) -> list[Image]:
    """Every Linux image in a layout, through any indexes for several platforms."""
    try:
        return list(_images_under(layout, json.loads(layout[INDEX].read()), None))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"its index or a manifest is malformed ({error!r})") from error


def _images_under(layout: Members, index: Json, inherited_tag: str | None) -> Iterator[Image]:
    for descriptor in index["manifests"]:
        # `docker save` lists every platform of an image, but holds only those that were pulled.
        if "platform" in descriptor and _blob_name(descriptor["digest"]) not in layout:
            continue
        tag = descriptor.get("annotations", {}).get(REF_NAME, inherited_tag)
        content = json.loads(blob(layout, descriptor).read())
        if "manifests" in content:
            yield from _images_under(layout, content, tag)
        elif (config := json.loads(blob(layout, content["config"]).read())).get("os") == "linux":
            yield Image(descriptor["digest"], tag, config, content["layers"] or [], layout)


def add_layer(
    base: Image, layer: Member, settings: Json, labels: dict[str, str], epoch: int
) -> tuple[dict[str, Member], str]:
    """A layout with one image, tagged "latest", and that image's digest."""
    layout = {_blob_name(entry["digest"]): blob(base.layout, entry) for entry in base.layers}

    def add(kind: str, member: Member) -> Json:
        digest = f"sha256:{member.sha256}"
        layout[_blob_name(digest)] = member
        return {"mediaType": _MEDIA + kind, "digest": digest, "size": member.size}

    top = add("layer.v1.tar", layer)
    created = datetime.fromtimestamp(epoch, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    labels = {**labels, "org.opencontainers.image.created": created}
    if base.digest:
        labels["org.opencontainers.image.base.digest"] = base.digest
    inherited = base.config.get("config") or {}
    config = base.config | {
        "created": created,
        "config": {
            "Env": [_PATH],
            **inherited,
            **settings,
            "Labels": (inherited.get("Labels") or {}) | labels,
        },
        "rootfs": {"type": "layers", "diff_ids": [*(base.config["rootfs"]["diff_ids"] or []), top["digest"]]},
        "history": [*_history(base), {"created": created, "created_by": "edgekit package"}],
    }
    manifest = {
        "schemaVersion": 2,
        "mediaType": _MEDIA + "manifest.v1+json",
        "config": add("config.v1+json", _json(config)),
        "layers": [*map(_as_oci, base.layers), top],
        "annotations": labels,
    }
    entry = add("manifest.v1+json", _json(manifest)) | {"annotations": {REF_NAME: "latest"}}
    layout[INDEX] = _json({"schemaVersion": 2, "mediaType": _MEDIA + "index.v1+json", "manifests": [entry]})
    layout["oci-layout"] = _json({"imageLayoutVersion": "1.0.0"})
    return layout, str(entry["digest"])


def _history(base: Image) -> list[Json]:
    """History is optional, but where there is any, tools want an entry for each layer."""
    return base.config.get("history") or [{} for _ in base.layers]


def _as_oci(layer: Json) -> Json:
    kind = layer["mediaType"].replace(_DOCKER_LAYER, _MEDIA + "layer.v1.tar").replace("tar.gzip", "tar+gzip")
    return layer | {"mediaType": kind}


def _blob_name(digest: str) -> str:
    return "blobs/" + digest.replace(":", "/")


def _json(content: Json) -> Member:
    return Member.of_bytes(json.dumps(content, sort_keys=True, separators=(",", ":")).encode())
