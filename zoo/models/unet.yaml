unet_resnet18: {backbone: resnet18}
