detr_resnet50: {backbone: resnet50}

detr_resnet101: {like: detr_resnet50, backbone: resnet101}
