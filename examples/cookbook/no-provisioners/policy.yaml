steps: [review]
include: [configuration]
