CREATE TABLE parts (
	number BIGINT NOT NULL,
	run_id TEXT COLLATE "C",
	PRIMARY KEY (number)
);

CREATE TABLE results (
	id BIGINT NOT NULL,
	uri TEXT COLLATE "C",
	source_version TEXT COLLATE "C",
	content_hash TEXT COLLATE "C",
	run_id TEXT COLLATE "C",
	model_id TEXT COLLATE "C",
	screened_at TIMESTAMP WITH TIME ZONE,
	part BIGINT,
	status TEXT COLLATE "C",
	reason TEXT COLLATE "C",
	detail TEXT COLLATE "C",
	site TEXT COLLATE "C",
	patient_id TEXT COLLATE "C",
	visit_date DATE,
	eye TEXT COLLATE "C",
	naming TEXT COLLATE "C",
	decision TEXT COLLATE "C",
	labels TEXT COLLATE "C",
	risk DOUBLE PRECISION,
	quality DOUBLE PRECISION,
	uncertainty DOUBLE PRECISION,
	prob_normal DOUBLE PRECISION,
	prob_diabetic_retinopathy DOUBLE PRECISION,
	prob_glaucoma DOUBLE PRECISION,
	prob_cataract DOUBLE PRECISION,
	prob_amd DOUBLE PRECISION,
	prob_hypertension DOUBLE PRECISION,
	prob_myopia DOUBLE PRECISION,
	prob_other DOUBLE PRECISION,
	uncertainty_normal DOUBLE PRECISION,
	uncertainty_diabetic_retinopathy DOUBLE PRECISION,
	uncertainty_glaucoma DOUBLE PRECISION,
	uncertainty_cataract DOUBLE PRECISION,
	uncertainty_amd DOUBLE PRECISION,
	uncertainty_hypertension DOUBLE PRECISION,
	uncertainty_myopia DOUBLE PRECISION,
	uncertainty_other DOUBLE PRECISION,
	gradcam_diabetic_retinopathy TEXT COLLATE "C",
	gradcam_glaucoma TEXT COLLATE "C",
	gradcam_cataract TEXT COLLATE "C",
	gradcam_amd TEXT COLLATE "C",
	gradcam_hypertension TEXT COLLATE "C",
	gradcam_myopia TEXT COLLATE "C",
	gradcam_other TEXT COLLATE "C",
	gradcam_normal TEXT COLLATE "C",
	retina TEXT COLLATE "C",
	visit_id TEXT COLLATE "C",
	copy TEXT COLLATE "C",
	superseded SMALLINT NOT NULL,
	PRIMARY KEY (id)
);

CREATE INDEX results_by_content ON results USING hash (content_hash);

CREATE INDEX results_by_patient ON results USING hash (patient_id);

CREATE INDEX results_by_run ON results (run_id);

CREATE INDEX results_by_uri ON results USING hash (uri);

CREATE INDEX results_by_visit ON results USING hash (visit_id);

CREATE TABLE runs (
	run_id TEXT COLLATE "C" NOT NULL,
	started_at TIMESTAMP WITH TIME ZONE,
	finished_at TIMESTAMP WITH TIME ZONE,
	outcome TEXT COLLATE "C",
	problems TEXT COLLATE "C",
	archive TEXT COLLATE "C",
	model_id TEXT COLLATE "C",
	listed BIGINT,
	unchanged BIGINT,
	screened BIGINT,
	skipped BIGINT,
	failed BIGINT,
	deferred BIGINT,
	pending BIGINT,
	refer BIGINT,
	review BIGINT,
	ungradable BIGINT,
	no_finding BIGINT,
	other_models BIGINT,
	rows_added BIGINT,
	seconds DOUBLE PRECISION,
	images_per_second DOUBLE PRECISION,
	PRIMARY KEY (run_id)
);

CREATE TABLE visits (
	visit_id TEXT COLLATE "C" NOT NULL,
	site TEXT COLLATE "C",
	patient_id TEXT COLLATE "C",
	visit_date DATE,
	decision TEXT COLLATE "C" NOT NULL,
	reason TEXT COLLATE "C",
	risk DOUBLE PRECISION,
	priority DOUBLE PRECISION NOT NULL,
	findings TEXT COLLATE "C" NOT NULL,
	left_eye TEXT COLLATE "C",
	right_eye TEXT COLLATE "C",
	images INTEGER NOT NULL,
	worst_image TEXT COLLATE "C" NOT NULL,
	overlay TEXT COLLATE "C",
	result_id BIGINT NOT NULL,
	run_id TEXT COLLATE "C" NOT NULL,
	screened_at TIMESTAMP WITH TIME ZONE NOT NULL,
	PRIMARY KEY (visit_id)
);

CREATE INDEX visits_by_patient ON visits USING hash (patient_id);

CREATE INDEX visits_by_priority ON visits (priority, result_id);

CREATE INDEX visits_by_run ON visits (run_id);

CREATE VIEW current_results AS SELECT results.uri, results.source_version, results.content_hash, results.run_id, results.model_id, results.screened_at, results.part, results.status, results.reason, results.detail, results.site, results.patient_id, results.visit_date, results.eye, results.naming, results.decision, results.labels, results.risk, results.quality, results.uncertainty, results.prob_normal, results.prob_diabetic_retinopathy, results.prob_glaucoma, results.prob_cataract, results.prob_amd, results.prob_hypertension, results.prob_myopia, results.prob_other, results.uncertainty_normal, results.uncertainty_diabetic_retinopathy, results.uncertainty_glaucoma, results.uncertainty_cataract, results.uncertainty_amd, results.uncertainty_hypertension, results.uncertainty_myopia, results.uncertainty_other, results.gradcam_diabetic_retinopathy, results.gradcam_glaucoma, results.gradcam_cataract, results.gradcam_amd, results.gradcam_hypertension, results.gradcam_myopia, results.gradcam_other, results.gradcam_normal, results.retina, results.visit_id
FROM results
WHERE results.superseded = 0;

CREATE VIEW worklist AS SELECT visits.visit_id, visits.site, visits.patient_id, visits.visit_date, visits.decision, visits.reason, visits.risk, visits.priority, visits.findings, visits.left_eye, visits.right_eye, visits.images, visits.worst_image, visits.overlay, visits.result_id, visits.run_id, visits.screened_at
FROM visits ORDER BY visits.priority DESC, visits.result_id DESC;
