CREATE TABLE followed (
	name TEXT COLLATE "C" NOT NULL,
	value TEXT COLLATE "C",
	PRIMARY KEY (name)
);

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
	dr_grade BIGINT,
	prob_referable_dr DOUBLE PRECISION,
	eye_seen TEXT COLLATE "C",
	more_labels TEXT COLLATE "C",
	field TEXT COLLATE "C",
	camera TEXT COLLATE "C",
	issuer TEXT COLLATE "C",
	study_uid TEXT COLLATE "C",
	series_uid TEXT COLLATE "C",
	sop_uid TEXT COLLATE "C",
	sop_class_uid TEXT COLLATE "C",
	accession TEXT COLLATE "C",
	written_at TIMESTAMP WITH TIME ZONE,
	recorded_at TIMESTAMP WITH TIME ZONE,
	patient TEXT COLLATE "C",
	visit_id TEXT COLLATE "C",
	copy TEXT COLLATE "C",
	superseded SMALLINT NOT NULL,
	PRIMARY KEY (id)
);

CREATE INDEX results_by_content ON results USING hash (content_hash);

CREATE INDEX results_by_patient ON results USING hash (patient_id);

CREATE INDEX results_by_patient_key ON results USING hash (patient);

CREATE INDEX results_by_run ON results (run_id);

CREATE INDEX results_by_uri ON results USING hash (uri);

CREATE INDEX results_by_visit ON results USING hash (visit_id);

CREATE INDEX results_not_screened ON results (status) WHERE status <> 'screened' AND superseded = 0;

CREATE TABLE retakes (
	visit_id TEXT COLLATE "C",
	site TEXT COLLATE "C",
	patient_id TEXT COLLATE "C",
	visit_date DATE,
	eye TEXT COLLATE "C",
	field TEXT COLLATE "C",
	reason TEXT COLLATE "C",
	uri TEXT COLLATE "C"
);

CREATE INDEX retakes_by_visit ON retakes USING hash (visit_id);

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
	moved BIGINT,
	device TEXT COLLATE "C",
	precision TEXT COLLATE "C",
	model TEXT COLLATE "C",
	manifest TEXT COLLATE "C",
	pattern TEXT COLLATE "C",
	fields BIGINT,
	urgent TEXT COLLATE "C",
	routine TEXT COLLATE "C",
	PRIMARY KEY (run_id)
);

CREATE TABLE verdicts (
	verdict_id TEXT COLLATE "C" NOT NULL,
	visit_id TEXT COLLATE "C",
	patient TEXT COLLATE "C",
	site TEXT COLLATE "C",
	patient_id TEXT COLLATE "C",
	visit_date DATE,
	eye TEXT COLLATE "C",
	verdict TEXT COLLATE "C",
	findings TEXT COLLATE "C",
	grader TEXT COLLATE "C",
	note TEXT COLLATE "C",
	graded_at TIMESTAMP WITH TIME ZONE,
	photographs TEXT COLLATE "C",
	decision TEXT COLLATE "C",
	camera TEXT COLLATE "C",
	model_id TEXT COLLATE "C",
	graded_on DATE,
	source TEXT COLLATE "C",
	PRIMARY KEY (verdict_id)
);

CREATE INDEX verdicts_by_patient_key ON verdicts USING hash (patient);

CREATE INDEX verdicts_by_visit ON verdicts USING hash (visit_id);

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
	urgency TEXT COLLATE "C",
	dr_grade BIGINT,
	issuer TEXT COLLATE "C",
	patient TEXT COLLATE "C",
	camera TEXT COLLATE "C",
	model_id TEXT COLLATE "C",
	graded BIGINT,
	PRIMARY KEY (visit_id)
);

CREATE INDEX visits_by_patient ON visits USING hash (patient_id);

CREATE INDEX visits_by_priority ON visits (priority, result_id);

CREATE INDEX visits_by_run ON visits (run_id);

CREATE VIEW current_results AS SELECT results.uri, results.source_version, results.content_hash, results.run_id, results.model_id, results.screened_at, results.part, results.status, results.reason, results.detail, results.site, results.patient_id, results.visit_date, results.eye, results.naming, results.decision, results.labels, results.risk, results.quality, results.uncertainty, results.prob_normal, results.prob_diabetic_retinopathy, results.prob_glaucoma, results.prob_cataract, results.prob_amd, results.prob_hypertension, results.prob_myopia, results.prob_other, results.uncertainty_normal, results.uncertainty_diabetic_retinopathy, results.uncertainty_glaucoma, results.uncertainty_cataract, results.uncertainty_amd, results.uncertainty_hypertension, results.uncertainty_myopia, results.uncertainty_other, results.gradcam_diabetic_retinopathy, results.gradcam_glaucoma, results.gradcam_cataract, results.gradcam_amd, results.gradcam_hypertension, results.gradcam_myopia, results.gradcam_other, results.gradcam_normal, results.retina, results.visit_id, results.dr_grade, results.prob_referable_dr, results.eye_seen, results.more_labels, results.field, results.camera, results.issuer, results.study_uid, results.series_uid, results.sop_uid, results.sop_class_uid, results.accession, results.written_at, results.recorded_at
FROM results
WHERE results.superseded = 0;

CREATE VIEW worklist AS SELECT visits.visit_id, visits.site, visits.patient_id, visits.visit_date, visits.decision, visits.reason, visits.risk, visits.priority, visits.findings, visits.left_eye, visits.right_eye, visits.images, visits.worst_image, visits.overlay, visits.result_id, visits.run_id, visits.screened_at, visits.urgency, visits.dr_grade, visits.issuer, visits.patient, visits.camera, visits.model_id, visits.graded
FROM visits ORDER BY visits.priority DESC, visits.result_id DESC;
