# Gaznepoglu et al.: F0 is predicted from the bottleneck and the new x-vector. No pitch extractor runs.
base: pool
pitch: regressor
pitch_mapping: none
