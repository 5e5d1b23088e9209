"""Neural forecasters: the CNN-PatchTST paper's, and the product's own version of it.

Only `architectures` and `training` import PyTorch. A trained network is an ONNX file, which the
rest can serve without it.
"""
