# Chen et al., model 1: the source's x-vector plus noise of a fixed size.
base: pool
voice: noise
