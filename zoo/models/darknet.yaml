darknet53: {stages: [1, 2, 8, 8, 4]}
