train: 200
patients: 5
longest: 5
