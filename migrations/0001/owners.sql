-- Who owned a test before, each as `entities` held it while it was the test's latest assignment.
CREATE TABLE ended_assignments (document TEXT NOT NULL);
