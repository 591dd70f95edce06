executable('ptx_driver', 'ptx_driver.c', dependencies: ptx)
executable('image_driver', 'image_driver.c', dependencies: image)
executable('memory_model', 'memory_model.c', dependencies: ptx)
