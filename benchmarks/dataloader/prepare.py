from torchkit.images import write_images

write_images()
