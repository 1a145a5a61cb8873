steps: [review]
include:
  - reports: [scan]
enforcement: overridable
