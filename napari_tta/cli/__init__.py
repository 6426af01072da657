"""The napari-tta command. Each command imports torch only when it runs, so that help is quick."""
