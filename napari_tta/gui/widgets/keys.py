"""A dock's keys in the viewer, which give way to the user's own."""

from collections.abc import Callable, Mapping

from napari import Viewer
from napari.utils.key_bindings import coerce_keybinding


class Keys:
    """Binds each key that is free, and later unbinds those that are still its own."""

    def __init__(self, viewer: Viewer, actions: Mapping[str, Callable[[], object]]) -> None:
        self._viewer = viewer
        self._bound = {
            key: lambda _, action=action: action()
            for name, action in actions.items()
            if (key := coerce_keybinding(name)) not in {*viewer.keymap, *viewer.class_keymap}
        }
        viewer.keymap.update(self._bound)

    def release(self) -> None:
        for key, action in self._bound.items():
            if self._viewer.keymap.get(key) is action:
                del self._viewer.keymap[key]
