name: napari-tta
display_name: Test-Time Adaptation
categories: [Segmentation]
contributions:
  commands:
    - id: napari-tta.adapt
      title: Adapt a segmentation model to an image
      python_name: napari_tta.gui.adapt.dock:AdaptDock
    - id: napari-tta.inspect
      title: Inspect an adapted result
      python_name: napari_tta.gui.inspect.dock:InspectDock
    - id: napari-tta.batch
      title: Adapt a segmentation model to a folder of images
      python_name: napari_tta.gui.batch.dock:BatchDock
    - id: napari-tta.read
      title: Read NIfTI, calibrated TIFF or a folder of slices
      python_name: napari_tta.gui.reader:get_reader
    - id: napari-tta.write_labels
      title: Write a mask in its image's place
      python_name: napari_tta.gui.writer:write_labels
  widgets:
    - command: napari-tta.adapt
      display_name: Adapt
      tabify: true
    - command: napari-tta.inspect
      display_name: Inspect
      tabify: true
    - command: napari-tta.batch
      display_name: Batch
      tabify: true
  readers:
    - command: napari-tta.read
      filename_patterns: ["*.nii", "*.nii.gz", "*.tif", "*.tiff"]
      accepts_directories: true
  writers:
    - command: napari-tta.write_labels
      display_name: Mask with spacing and affine
      layer_types: [labels]
      filename_extensions: [.tif, .tiff, .nii.gz, .nii, .png]
