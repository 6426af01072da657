"""TopoTTA: Zhou et al., "Topology-Enhanced Test-Time Adaptation for Tubular Structure Segmentation", ICCV 2025."""
