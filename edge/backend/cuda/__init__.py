"""The CUDA back end. Only `device` needs PyCUDA and a GPU, and only `engine` needs TensorRT."""
