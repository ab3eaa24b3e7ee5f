dinov2_small:
  lvd142m:
    source: hf:facebook/dinov2-small
    revision: ed25f3a31f01632728cabb09d1542f84ab7b0056
    sha256: ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1
    license: apache-2.0
    labels: lvd142m
    preprocessing: &preprocessing {interpolation: bicubic, crop_rounding: down}
    checked: file
dinov2_base:
  lvd142m:
    source: hf:facebook/dinov2-base
    license: apache-2.0
    labels: lvd142m
    preprocessing: *preprocessing
    checked: mapping
dinov2_large:
  lvd142m:
    source: hf:facebook/dinov2-large
    license: apache-2.0
    labels: lvd142m
    preprocessing: *preprocessing
    checked: mapping
