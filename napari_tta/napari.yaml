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
    - id: napari-tta.measure
      title: Trace and measure a mask
      python_name: napari_tta.gui.measure.dock:MeasureDock
    - id: napari-tta.batch
      title: Adapt a segmentation model to a folder of images
      python_name: napari_tta.gui.batch.dock:BatchDock
    - id: napari-tta.read
      title: Read a microscope's or a scanner's file, or a folder of slices
      python_name: napari_tta.gui.reader:get_reader
    - id: napari-tta.write_labels
      title: Write a mask in its image's place
      python_name: napari_tta.gui.writer:write_labels
    - id: napari-tta.fundus
      title: Open a fundus photo
      python_name: napari_tta.gui.samples:fundus
    - id: napari-tta.neuron
      title: Open a drawn neuron
      python_name: napari_tta.gui.samples:neuron
    - id: napari-tta.axons
      title: Open a drawn stack of axons
      python_name: napari_tta.gui.samples:axons
  sample_data:
    - command: napari-tta.fundus
      key: fundus
      display_name: Retina (fundus photo)
    - command: napari-tta.neuron
      key: neuron
      display_name: Neuron (2D)
    - command: napari-tta.axons
      key: axons
      display_name: Axon (3D stack)
  widgets:
    - command: napari-tta.adapt
      display_name: Adapt
      tabify: true
    - command: napari-tta.inspect
      display_name: Inspect
      tabify: true
    - command: napari-tta.measure
      display_name: Measure
      tabify: true
    - command: napari-tta.batch
      display_name: Batch
      tabify: true
  readers:
    - command: napari-tta.read
      filename_patterns: ["*.nii", "*.nii.gz", "*.tif", "*.tiff", "*.btf", "*.lsm", "*.stk", "*.nd2", "*.lif", "*.czi", "*.dcm",
        "*.dicom", "*.ima", "*.nrrd", "*.nhdr", "*.mha", "*.mhd", "*.hdr", "*.img", "*_mask.png", "*_marks.png"]
      accepts_directories: true
  writers:
    - command: napari-tta.write_labels
      display_name: Mask with spacing and affine
      layer_types: [labels]
      filename_extensions: [.tif, .tiff, .nii.gz, .nii, .nrrd, .mha, .png]
