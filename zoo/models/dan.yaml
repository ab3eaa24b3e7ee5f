dan: {stages: [2, 2, 3, 3, 3]}
dan_plus:
  stages: [2, 2, 3, 3, 3]
  descriptors: [[pool5, max], [pool5, average], [relu5_2, average], [relu5_2, max]]
