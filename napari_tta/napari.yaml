name: napari-tta
# As the name, because napari opens a dock a second time if the menu knows it by another name than Python does.
display_name: napari-tta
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
      title: Read a microscope's or a scanner's file, or a folder of slices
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
      filename_patterns: ["*.nii", "*.nii.gz", "*.tif", "*.tiff", "*.lsm", "*.stk", "*.nd2", "*.lif", "*.czi", "*.dcm",
        "*.dicom", "*.ima", "*.nrrd", "*.nhdr", "*.mha", "*.mhd", "*.hdr", "*.img"]
      accepts_directories: true
  writers:
    - command: napari-tta.write_labels
      display_name: Mask with spacing and affine
      layer_types: [labels]
      filename_extensions: [.tif, .tiff, .nii.gz, .nii, .nrrd, .mha, .png]
