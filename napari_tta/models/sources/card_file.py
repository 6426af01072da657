"""A model card as a file beside its checkpoint, and whether it still belongs to that checkpoint.

A card that was written for an earlier checkpoint of the same name must not override the card inside the present one.
So a saved card names the inner card that it was made from, and a saved checkpoint names the card that lay beside it.
"""

import json
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

from safetensors import safe_open

from napari_tta.errors import explained
from napari_tta.io.atomic import write_text
from napari_tta.models.card import LAYOUT_FIELDS, ModelCard
from napari_tta.stored import read_json

CARD_KEY = "napari_tta.card"
"""In a safetensors file's metadata: its own card, as JSON."""
_SUPERSEDED_KEY = "napari_tta.superseded_card"
_MADE_FROM = "checkpoint_card_digest"


def link_chain(path: Path) -> list[Path]:
    """The path and, if it is a symbolic link, each path on the way to its target."""
    chain = [path]
    while chain[-1].is_symlink() and chain[-1].exists():
        target = chain[-1].parent / chain[-1].readlink()
        chain.append(target.parent.resolve() / target.name)
    return chain


def card_path(checkpoint: Path) -> Path:
    """Beside the checkpoint or, if that is a link without a card of its own, beside a target that has one."""
    paths = [path.with_name(f"{path.name}.card.json") for path in link_chain(checkpoint)]
    return next((path for path in paths if path.exists()), paths[0])


def read_card(checkpoint: Path) -> dict[str, Any]:
    """The fields that the file gives, which may be any few; none if there is no file."""
    return {key: value for key, value in _document(checkpoint).items() if key != _MADE_FROM}


def write_card(checkpoint: Path, card: ModelCard) -> None:
    made_from = {_MADE_FROM: _digest(metadata_of(checkpoint).get(CARD_KEY, "").encode())}
    text = json.dumps(card.model_dump(mode="json") | made_from, indent=2, ensure_ascii=False)
    write_text(card_path(checkpoint), text + "\n")


def is_stale(checkpoint: Path) -> bool:
    """Whether the card beside the checkpoint was written for another one. Only a card inside can show that."""
    metadata, beside = metadata_of(checkpoint), _document(checkpoint)
    if not beside or CARD_KEY not in metadata:
        return False
    if _MADE_FROM in beside:
        return beside[_MADE_FROM] != _digest(metadata[CARD_KEY].encode())
    if metadata.get(_SUPERSEDED_KEY) == _digest(card_path(checkpoint).read_bytes()):
        return True
    # The first release saved whole cards without a digest. These fields are the checkpoint's, not the user's.
    inside, copied = json.loads(metadata[CARD_KEY]), {*LAYOUT_FIELDS, "scores"} - {"format_version"}
    return copied <= beside.keys() and any(beside[key] != inside.get(key) for key in copied)


def metadata_for(checkpoint: Path, card: ModelCard) -> dict[str, str]:
    """What a safetensors file holds beside its tensors, when it is saved at that path."""
    beside = card_path(checkpoint)
    superseded = {_SUPERSEDED_KEY: _digest(beside.read_bytes())} if beside.is_file() and checkpoint.exists() else {}
    return {CARD_KEY: card.model_dump_json()} | superseded


def is_safetensors(checkpoint: Path) -> bool:
    """Such a file is the length of its JSON header in eight bytes, and then that header."""
    with checkpoint.open("rb") as file:
        start = file.read(9)
    return start[8:] == b"{" and not any(start[4:8])


def metadata_of(checkpoint: Path) -> Mapping[str, str]:
    if not is_safetensors(checkpoint):
        return {}
    with safe_open(checkpoint, framework="numpy") as stored:
        return stored.metadata() or {}


def _document(checkpoint: Path) -> dict[str, Any]:
    path = card_path(checkpoint)
    with explained(f"Cannot read {path.name}"):
        return dict(read_json(path)) if path.exists() else {}


def _digest(content: bytes) -> str:
    return sha256(content).hexdigest()[:16]
