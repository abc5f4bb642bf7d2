def faster_in_integers(model, able, speed, fused):
    return able
